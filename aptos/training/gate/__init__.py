"""Making the quality gate: real photographs, spoiled ones and drawn strangers teach it."""
