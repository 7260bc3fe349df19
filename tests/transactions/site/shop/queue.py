import os

from qworker import App
from qworker.contrib.django import Django

app = App(os.environ["SITE_NAME"], integrations=[Django()])
