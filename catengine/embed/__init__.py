"""What runs in a respondent's browser: the widget, its page, and the export that needs no server."""
