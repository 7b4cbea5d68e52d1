from django.db import models


class SignInLink(models.Model):
    """A single-use link that signs the owner in to the admin. Only its token's hash is stored."""

    token_hash = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()


class Submission(models.Model):
    """The record of a form sent from the admin, with its result. Sending the form again only shows that result."""

    key = models.CharField(primary_key=True, max_length=64)
    # One of Django's message levels. It is None until the action has ended.
    level = models.PositiveSmallIntegerField(null=True)
    message = models.TextField(blank=True)
    redirect_to = models.TextField(blank=True)
    created_at = models.DateTimeField(auto_now_add=True)
