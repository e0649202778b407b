. src/square.sh
diff <(square 5) <(echo 25)
