from django.db import models


class SignInLink(models.Model):
    """A single-use link that signs the owner in to the admin. Only its token's hash is stored."""

    token_hash = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()


class Submission(models.Model):
    """A form that the owner sent from the admin, and its answer, which a repeat of it gets instead of an effect."""

    key = models.CharField(primary_key=True, max_length=64)
    # One of Django's message levels. It is None until the action has ended.
    level = models.PositiveSmallIntegerField(null=True)
    message = models.TextField(blank=True)
    redirect_to = models.TextField(blank=True)
    created_at = models.DateTimeField(auto_now_add=True)
