//! The programs as processes, on real servers. One module per area, and one binary so that it is linked once.
