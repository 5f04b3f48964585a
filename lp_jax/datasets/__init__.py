"""Host side: reading, checking and tidying graphs."""
