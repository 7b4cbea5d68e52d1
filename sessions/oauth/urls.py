from django.urls import re_path

from sessions.oauth import metadata
from sessions.oauth.authorization import Authorize
from sessions.oauth.registration import register
from sessions.oauth.tokens import Revoke, Token

urlpatterns = [
    re_path(r"^\.well-known/oauth-protected-resource(?:/mcp)?/?$", metadata.protected_resource),
    re_path(r"^\.well-known/oauth-authorization-server(?:/mcp)?/?$", metadata.authorization_server),
    re_path(r"^oauth/authorize$", Authorize.as_view()),
    re_path(r"^oauth/register$", register),
    re_path(r"^oauth/token$", Token.as_view()),
    re_path(r"^oauth/revoke$", Revoke.as_view()),
]
