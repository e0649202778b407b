# Writes the records of `src/reporter.rs`. A formatter would replace RSpec's default one.
module DonegateReporter
  PATH = File.join(__dir__, "results", "rspec.#{Process.pid}-#{Time.now.to_f}")

  def finish(*)
    # RSpec rescues no `exit`, and prints a passing summary after one.
    has_exited = $!.is_a?(SystemExit) || (RSpec.world.wants_to_quit && failed_examples.empty?)
    records = examples.map { |example| DonegateReporter.format_result(example) }
    if RSpec.configuration.inclusion_filter.rules.key?(:focus) && examples.size < RSpec.world.all_examples.size
      focused_examples = examples.select { |example| example.metadata[:focus] }
      records.concat(focused_examples.map { |example| "focused #{DonegateReporter.get_file(example)}" }.uniq)
    end
    records << "end" unless has_exited
    File.binwrite(PATH, records.map { |record| record.b.tr("\n", " ") + "\n" }.join)
    super
  end

  def fail_fast_limit_met?
    !ENV["DONEGATE_TEST_ALL"] && super
  end

  def self.get_file(example)
    File.expand_path(example.metadata[:rerun_file_path])
  end

  def self.format_result(example)
    status = example.execution_result.status
    status = :skipped if RSpec.configuration.dry_run? || !%i[passed failed].include?(status)
    # A generated description can contain a line number or an object's address.
    source = example.metadata[:description_args].empty? ? example.example_group : example
    "#{status} #{get_file(example)}::#{source.metadata[:full_description]}"
  end

  unless ENV["DONEGATE_TEST_RUN"]
    ENV["DONEGATE_TEST_RUN"] = "1"
    File.write(PATH, "")
    RSpec::Core::Reporter.prepend(self)
  end
end
