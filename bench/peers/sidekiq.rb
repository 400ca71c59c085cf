# See bench/peers.lua for the usage.
require "sidekiq"
require "sidekiq/api"

mode, port, count, concurrency = ARGV[0], *ARGV[1..].map(&:to_i)
ENV["REDIS_URL"] = "redis://127.0.0.1:#{port}"
COUNT = count
BULK = 1000

def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

def finish(jobs)
  puts "result #{jobs} #{now - $started}"
  $stdout.flush
  exit!(0)
end

class Job
  include Sidekiq::Worker
  LOCK = Mutex.new

  def perform(_user, _kind, _pages)
    LOCK.synchronize { finish($ran) if ($ran += 1) == COUNT }
  end
end

if mode == "drain"
  require "sidekiq/cli"
  require "sidekiq/launcher"
  Sidekiq.logger.level = Logger::ERROR
  Sidekiq.options.merge!(concurrency: concurrency, queues: ["default"], strict: true, tag: "bench")
  launcher = Sidekiq::Launcher.new(Sidekiq.options)
  $ran = 0
  $started = now
  launcher.run
  sleep
end

Sidekiq::Queue.new.size
$started = now
if mode == "single"
  count.times { |n| Job.perform_async(n, "pdf", 7) }
else
  (0...count).each_slice(BULK) { |slice| Sidekiq::Client.push_bulk("class" => Job, "args" => slice.map { [_1, "pdf", 7] }) }
end
finish(Sidekiq::Queue.new.size)
