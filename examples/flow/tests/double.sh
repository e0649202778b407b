. src/double.sh
diff <(double 21) <(echo 42)
