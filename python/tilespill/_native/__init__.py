"""What every caller of libtilespill shares: declarations, loading, handles and callbacks."""
