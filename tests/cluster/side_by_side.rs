//! Recoveries in which every member restores at the same time.
