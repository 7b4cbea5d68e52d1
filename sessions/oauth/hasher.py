from django.contrib.auth.hashers import PBKDF2PasswordHasher


class RandomSecretHasher(PBKDF2PasswordHasher):
    """Hashes client secrets with a single iteration.

    They are 256 random bits, so key stretching adds no safety. It would only let anyone who registers waste CPU time.
    """

    algorithm = "random_secret"
    iterations = 1
