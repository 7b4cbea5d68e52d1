from django.contrib.auth.hashers import PBKDF2PasswordHasher


class RandomSecretHasher(PBKDF2PasswordHasher):
    """Client secrets are 256 random bits. Stretching them would only let anyone who registers burn our CPU."""

    algorithm = "random_secret"
    iterations = 1
