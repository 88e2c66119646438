"""What travels on the public wire: types, codes and byte layouts."""
