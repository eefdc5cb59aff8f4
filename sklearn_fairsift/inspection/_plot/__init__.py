"""The matplotlib displays. matplotlib itself is imported only when one is drawn."""
