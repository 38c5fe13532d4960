"""From any compiled density to a diagnosed fit."""
