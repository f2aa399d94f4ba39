// Whatever comes from the service is set as text, never as markup.
const $ = (id) => document.getElementById(id);
let models = [];

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

// Rounded down, so that it never claims to be certain.
const percent = (share) => `${Math.min(Math.floor(100 * share + 1e-9), 99)}%`;
const chosen = () => models[$("model").selectedIndex];

async function call(address, body) {
  const token = $("token").value.trim();
  const response = await fetch(address, {
    method: body ? "POST" : "GET",
    headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
    body: body && JSON.stringify(body),
  });
  $("unlock").hidden = response.status !== 401;
  if (response.status === 401) throw new Error(token ? "That token is not right." : "");
  if (response.status === 500) throw new Error("The service failed. Its log says why.");
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.message);
  return reply;
}

function field(column, tag, properties) {
  const title = column[0].toUpperCase() + column.slice(1).replaceAll("_", " ");
  return element("label", title, Object.assign(element(tag), { name: column }, properties));
}

function showFields() {
  const model = chosen();
  $("fields").replaceChildren(
    ...model.text.map((column) => field(column, "textarea", { rows: 2 })),
    ...(model.image ? [field(model.image, "input", { type: "file", accept: "image/*" })] : []),
    ...(model.video ? [field(model.video, "input", { type: "file", accept: "video/*" })] : []),
    ...(model.reviews ? [field(model.reviews, "textarea", { rows: 2 })] : []),
    ...(model.precedents && model.client ? [field(model.client, "input")] : []),
  );
  $("answer").hidden = true;
}

async function start() {
  ({ models } = await call("v1/models"));
  $("model").replaceChildren(...models.map(({ model }) => element("option", model)));
  $("choice").hidden = models.length < 2;
  $("ask").hidden = false;
  showFields();
}

function valueOf(input) {
  if (!input.files?.length) return input.value;
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(input.files[0]);
  });
}

async function ask() {
  const model = chosen();
  const inputs = [...$("fields").querySelectorAll("[name]")];
  $("answer").hidden = true;
  const row = Object.fromEntries(await Promise.all(inputs.map(async (one) => [one.name, await valueOf(one)])));
  const question = { model: model.model, rows: [row], describe: true, precedents: model.precedents ? 3 : 0 };
  show(model, (await call("v1/predict", question)).predictions[0]);
}

const line = (label, wording) => element("li", element("b", label), element("span", wording ?? ""));

function show(model, answer) {
  const accepted = answer.status === "accepted";
  const [path, ...others] = answer.paths;
  $("verdict").className = answer.status;
  $("status").textContent = accepted ? "Accepted." : "Needs review.";
  $("advice").textContent = accepted
    ? "The model is sure enough for this answer to be used without a check."
    : `A person should check this best guess.${answer.sure_of ? ` The model is sure only of ${answer.sure_of}.` : ""}`;
  // A node that is not a code repeats the names above it.
  const own = (label, depth) => (depth && label.startsWith(`${path[depth - 1].label} > `) ? label.slice(path[depth - 1].label.length + 1) : label);
  $("path").replaceChildren(...path.map((node, depth) => line(own(node.label, depth), node.wording)));
  $("meter").value = answer.confidence;
  $("confidence").textContent = `${percent(answer.confidence)} confidence`;
  $("others").hidden = !others.length;
  $("alternatives").replaceChildren(...others.map((nodes) => line(nodes.at(-1).label, nodes.at(-1).wording)));

  const precedents = answer.precedents ?? [];
  $("past").hidden = !precedents.length;
  $("no-precedents").hidden = precedents.length > 0;
  $("no-precedents").textContent = model.precedents
    ? "None was found."
    : "These are switched off, because they show other people's declarations. Start the service with --precedents to see them.";
  $("precedents").replaceChildren(
    ...precedents.map(({ text, label, similarity, file, row }) => {
      const cells = [text, label, `${Math.round(100 * similarity)}%`, `${file}, row ${row}`];
      return element("tr", ...cells.map((cell) => element("td", cell)));
    }),
  );
  $("source").textContent = `Answered by ${model.model} version ${answer.model_version}. Audit reference: ${answer.prediction_id}`;
  $("answer").hidden = false;
}

async function attempt(action, event) {
  event?.preventDefault();
  const buttons = document.querySelectorAll("button");
  buttons.forEach((button) => (button.disabled = true));
  $("problem").textContent = "";
  await action().catch((error) => ($("problem").textContent = error.message));
  buttons.forEach((button) => (button.disabled = false));
}

$("unlock").onsubmit = (event) => attempt(start, event);
$("ask").onsubmit = (event) => attempt(ask, event);
$("model").onchange = showFields;
attempt(start);
