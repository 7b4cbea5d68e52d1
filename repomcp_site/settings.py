"""Django's settings. What an owner can set comes from REPOMCP_* variables; docs/commands.md lists them."""

import os
from pathlib import Path

from policies.rules.document import MAX_REQUEST_BYTES
from policies.rules.permissions import Permission
from repomcp_site.admin.navigation import UNFOLD as UNFOLD
from repomcp_site.config.backends import channel_layer, database
from repomcp_site.config.logs import logging_config
from repomcp_site.config.state import int_setting, load_keys, local_time_zone, require_setting_format, state_folder

STATE_DIR = state_folder()
REDIS_URL = os.environ.get("REPOMCP_REDIS_URL", "")
WORKSPACE_HOURS = int_setting("REPOMCP_WORKSPACE_HOURS", 8, 1, 24)
APPROVAL_WAIT_S = int_setting("REPOMCP_APPROVAL_WAIT_S", 45, 0, 45)
HOST_WAIT_S = int_setting("REPOMCP_HOST_WAIT_S", 30, 0, 600)
MAX_JOBS = int_setting("REPOMCP_MAX_JOBS", 32, 1, 1000)
LANGUAGE_SERVERS = int_setting("REPOMCP_LANGUAGE_SERVERS", 4, 0, 64)
LANGUAGE_SERVER_MIB = int_setting("REPOMCP_LANGUAGE_SERVER_MIB", 3072, 16, 1_048_576)
LANGUAGE_SERVER_WAIT_S = int_setting("REPOMCP_LANGUAGE_SERVER_WAIT_S", 3, 1, 20)
CHATGPT_SENDS_AN_HOUR = int_setting("REPOMCP_CHATGPT_SENDS_AN_HOUR", 4, 1, 60)
AUDIT_RETENTION_DAYS = int_setting("REPOMCP_AUDIT_RETENTION_DAYS", 0, 0, 36500)
# These two are read where they are used. They are checked here so that a mistake is reported at start-up.
require_setting_format("REPOMCP_WATCH", "on|off|portable", "on, off or portable")
require_setting_format(
    "REPOMCP_FORGE_HOSTS", r"(?i)([^=,]+=git(hub|lab) *(,|$))+", "a list such as git.example.com=gitlab"
)

_keys = load_keys(STATE_DIR)
SECRET_KEY = _keys.secret_key
ADMIN_PATH = _keys.admin_path

DATABASES = {"default": database(os.environ.get("REPOMCP_DATABASE_URL", ""), STATE_DIR)}
CHANNEL_LAYERS = {"default": channel_layer(REDIS_URL, SECRET_KEY)}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
LOGGING = logging_config(STATE_DIR)
USE_I18N = False
USE_TZ = True
TIME_ZONE = local_time_zone()

INSTALLED_APPS = [
    "unfold.apps.BasicAppConfig",
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "guardian",
    "oauth2_provider",
    "policies",
    "repos",
    "sessions",
    "repomcp_site",
]
MIDDLEWARE = [
    "repomcp_site.admin.middleware.keep_path_secret",
    "django.middleware.security.SecurityMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "repomcp_site.admin.middleware.content_security",
    "repomcp_site.admin.middleware.StaticFiles",
    "repomcp_site.admin.middleware.room_for_owner",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [Path(__file__).resolve().parent.parent / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
            "builtins": ["repomcp_site.admin.tags"],
        },
    }
]

ROOT_URLCONF = "repomcp_site.admin.urls"
# Each listener checks Host against its own names before Django sees a request.
ALLOWED_HOSTS = ["*"]
DATA_UPLOAD_MAX_MEMORY_SIZE = MAX_REQUEST_BYTES
STATIC_URL = f"/{ADMIN_PATH}/static/"
WHITENOISE_USE_FINDERS = True
WHITENOISE_ALLOW_ALL_ORIGINS = False
SESSION_COOKIE_NAME = "repomcp_owner"
CSRF_COOKIE_NAME = "repomcp_csrf"
# Cookies ignore ports, so the secret path is what keeps them from other programs that listen on loopback.
SESSION_COOKIE_PATH = f"/{ADMIN_PATH}/"
CSRF_COOKIE_PATH = SESSION_COOKIE_PATH
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"

AUTHENTICATION_BACKENDS = ["django.contrib.auth.backends.ModelBackend", "guardian.backends.ObjectPermissionBackend"]
# Stops django-guardian from creating an anonymous user.
ANONYMOUS_USER_NAME = None
PASSWORD_HASHERS = ["django.contrib.auth.hashers.PBKDF2PasswordHasher", "sessions.oauth.hasher.RandomSecretHasher"]

OAUTH2_PROVIDER = {
    "SCOPES": {**dict(Permission.choices), "offline_access": "Stay signed in"},
    "DEFAULT_SCOPES": Permission.values,
    "OAUTH2_VALIDATOR_CLASS": "repomcp_site.compat.oauth_toolkit.PatchedValidator",
    "ACCESS_TOKEN_GENERATOR": "sessions.oauth.validator.new_access_token",
    "REFRESH_TOKEN_GENERATOR": "sessions.oauth.validator.new_refresh_token",
    "ACCESS_TOKEN_EXPIRE_SECONDS": 3600,
    "AUTHORIZATION_CODE_EXPIRE_SECONDS": 300,
    # Clients retry refreshes and run them in parallel, so rotation would sign them out.
    "ROTATE_REFRESH_TOKEN": False,
    "PKCE_REQUIRED": True,
    "ALLOW_LOCALHOST_LOOPBACK": True,
    "CLIENT_SECRET_HASHER": "random_secret",
    "COMPLIANT_BCP_RFC9700_IMPLICIT_GRANT": True,
    "COMPLIANT_BCP_RFC9700_PASSWORD_GRANT": True,
    "COMPLIANT_BCP_RFC9700_PKCE_METHOD": True,
    "COMPLIANT_BCP_RFC9700_TOKEN_STORAGE": True,
}
