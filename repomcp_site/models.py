from django.db import models


class SignInLink(models.Model):
    """Signs the owner in to the admin, once."""

    token_hash = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()
