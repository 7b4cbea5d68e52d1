from django.db import models


class SignInLink(models.Model):
    """A single-use link that signs the owner in to the admin. Only its token's hash is stored."""

    token_hash = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()
