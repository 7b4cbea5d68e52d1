"""Giving clients access and taking it away: approvals, sessions, roles and the access switch."""
