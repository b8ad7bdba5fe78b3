"""A Django project with one model. Run its tests with `python manage.py test tickets`."""

import json
import os

from django.conf import settings
from django.core.management import execute_from_command_line

SQLITE = {
    "ENGINE": "django.db.backends.sqlite3",
    "NAME": "tickets.db",
    "OPTIONS": {"transaction_mode": "IMMEDIATE"},
}

if __name__ == "__main__":
    settings.configure(
        INSTALLED_APPS=["tickets"],
        DATABASES={"default": json.loads(os.environ.get("DATABASE_JSON", "null")) or SQLITE},
        DEFAULT_AUTO_FIELD="django.db.models.BigAutoField",
    )
    execute_from_command_line()
