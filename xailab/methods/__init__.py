"""One picture in, one result out."""
