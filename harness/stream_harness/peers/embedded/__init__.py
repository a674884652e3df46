"""The embedded server: it speaks each profile by the routes that the profile supplies."""
