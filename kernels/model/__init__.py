"""The mechanisms of de Jong (1998, 1999), independent of how the state is stored."""
