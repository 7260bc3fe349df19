from qworker import App
from qworker.contrib.django import Django

app = App("django-reports", integrations=[Django("mysite.settings")])
