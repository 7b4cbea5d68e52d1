"""OAuth on django-oauth-toolkit, with approval by the owner in place of a login form."""
