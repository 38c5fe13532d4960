"""Results for a reader. `document.sections` holds all wording and rounding; each format only lays the sections out."""
