from django.db import models


class Order(models.Model):
    receipts = models.IntegerField(default=0)
