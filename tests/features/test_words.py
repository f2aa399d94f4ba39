from douane.components.features.words import Segmenter


def test_width_case_markup_and_stop_words_make_no_difference():
    assert Segmenter()(["The ＣＯＴＴＯＮ <b>shirt</b>&nbsp;https://example.org/a?b=1"]) == [
        ["cotton", "shirt"]
    ]


def test_a_label_name_is_kept_as_a_word():
    assert "干鞋器" not in Segmenter()(["春笑大号干鞋器"])[0]
    assert "干鞋器" in Segmenter(["干鞋器、擦鞋器"])(["春笑大号干鞋器"])[0]


def test_a_compound_also_gives_its_parts():
    assert {"运动连衣裙", "运动", "连衣裙"} <= set(Segmenter(["运动连衣裙"])(["新款运动连衣裙"])[0])


def test_other_scripts_and_negations_stay_whole():
    assert Segmenter()(["crème 의류 नमस्ते not knitted", ""]) == [
        ["crème", "의류", "नमस्ते", "not", "knitted"],
        [],
    ]
