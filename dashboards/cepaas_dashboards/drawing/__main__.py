from cepaas_dashboards import FOLDER
from cepaas_dashboards.drawing import drawn

for path, text in drawn().items():
    (FOLDER / path).write_text(text, "utf-8")
