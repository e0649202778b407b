echo "Hello, TODO"
