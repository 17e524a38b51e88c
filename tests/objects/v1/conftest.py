from tests.objects.sessions.conftest import tf  # noqa: F401
