"""Views of one result: terminal, Markdown, HTML, CSV and metrics."""
