from servers import postgres

__all__ = ["postgres"]
