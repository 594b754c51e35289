"""The application: commands, the store, replay and scoring."""
