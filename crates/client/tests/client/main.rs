use redis_rl_client::{Client, Mode};
use redis_rl_test_support::Server;

#[tokio::test]
async fn each_mode_admits_the_limit() {
    let server = Server::start();
    let deadline = std::time::Duration::from_secs(10);
    let client = Client::builder(server.url())
        .deadline(deadline)
        .build()
        .unwrap();
    for mode in [Mode::Exact, Mode::Prefetch, Mode::Report] {
        let limiter = client
            .limiter("FIXED 500 1h".parse().unwrap())
            .mode(mode)
            .build();
        let mut allowed = 0;
        for _ in 0..700 {
            allowed += u32::from(limiter.check(&mode.to_string()).await.unwrap().allowed());
        }
        assert_eq!(allowed, 500, "{mode}");
    }
}
