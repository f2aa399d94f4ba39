"""Running unattended: what starts a run, who is told, and how a workspace outlives its machine."""
