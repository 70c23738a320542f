-- wrk's script. Its argument is the number of end users to take turns among.

local requests, last = {}, 0

function init(args)
    for user = 1, tonumber(args[1]) do
        local address = ("10.0.%d.%d"):format(user / 256, user % 256)
        requests[user] = wrk.format(nil, nil, { ["X-Forwarded-For"] = address, Host = "localhost" })
    end
end

function request()
    last = last % #requests + 1
    return requests[last]
end

function done(summary, latency)
    local errors = summary.errors
    local failures = errors.connect + errors.read + errors.write + errors.status + errors.timeout
    print(summary.requests, summary.duration, latency:percentile(99), failures)
end
