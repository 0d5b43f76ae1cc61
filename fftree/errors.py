"""Expected failures. Each message gives the cause and the fix, and is shown without a traceback."""


class FFTreeError(Exception):
    """A failure that the user can act on. The command exits with status 1.

    A message `is_public` if it quotes only what was asked for, the configuration and the dates that
    the data spans. Any other may quote an applicant's data, so it is neither published nor sent.
    """

    def __init__(self, *args: object, is_public: bool = False) -> None:
        super().__init__(*args)
        self.is_public = is_public


class ConfigError(FFTreeError):
    """Bad usage or configuration. The command exits with status 2."""


class DataError(FFTreeError):
    """Input that cannot be read without guessing."""


class TransientError(FFTreeError):
    """A fault that may pass, such as a busy warehouse or a dropped connection: worth a retry."""
