"""Qt widgets, which display `wcirs_app.state` and forward the reader's input to it."""
