. src/quadruple.sh
diff <(quadruple 3) <(echo 12)
