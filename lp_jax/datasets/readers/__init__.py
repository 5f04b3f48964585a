"""One reader for each layout. Each returns a `Raw`, and checks nothing that `tidy` can."""
