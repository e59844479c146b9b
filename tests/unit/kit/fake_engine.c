/* fake_engine.c: a shared library for library_test.c to copy around and find. */
const int fake_engine = 1;
