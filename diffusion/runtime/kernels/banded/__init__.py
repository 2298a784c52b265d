"""Operations for a CPU, on one band of a picture at a time, which stays in its cache."""
