"""What explains an error or finds a mistake. No result depends on anything here."""
