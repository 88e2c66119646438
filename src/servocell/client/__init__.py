"""The SDK. `servocell` exports its public names."""
