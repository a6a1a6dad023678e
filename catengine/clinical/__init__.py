"""Clinical validation: does a score predict an outcome? Nothing here knows about item response theory."""
