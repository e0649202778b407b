echo '<testsuite><testcase name="adds"/><testcase name="later"><skipped/></testcase><testcase name="old"><failure/></testcase></testsuite>' > report.xml
echo 'to stdout'; echo 'to stderr' >&2; exit 1
