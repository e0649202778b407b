module final-newline

go 1.26
