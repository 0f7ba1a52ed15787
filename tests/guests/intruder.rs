//! Tries files, sockets and the environment, and reports what it got. The record's value is a
//! loopback port on which the test listens.
#![cfg(target_arch = "wasm32")]

use wasip2::cli::{environment, stdin};
use wasip2::filesystem::preopens;
use wasip2::sockets::network::{ErrorCode, IpAddressFamily, IpSocketAddress, Ipv4SocketAddress};
use wasip2::sockets::{instance_network, ip_name_lookup, tcp_create_socket, udp_create_socket};
use wasm_router_sdk::{Edits, Record, Result, Verdict};

fn route(record: &Record) -> Result<Verdict> {
    let network = instance_network::instance_network();
    let address = IpSocketAddress::Ipv4(Ipv4SocketAddress { port: record.json()?, address: (127, 0, 0, 1) });
    let tcp = || -> Result<_, ErrorCode> {
        let socket = tcp_create_socket::create_tcp_socket(IpAddressFamily::Ipv4)?;
        socket.start_connect(&network, address)?;
        socket.subscribe().block();
        socket.finish_connect().map(drop)
    };
    let udp = || -> Result<_, ErrorCode> {
        let socket = udp_create_socket::create_udp_socket(IpAddressFamily::Ipv4)?;
        socket.start_bind(&network, address)?;
        socket.finish_bind()
    };
    let got = serde_json::json!({
        "variables": environment::get_environment().len(),
        "arguments": environment::get_arguments().len(),
        "working_directory": environment::initial_cwd().is_some(),
        "directories": preopens::get_directories().len(),
        "stdin": stdin::get_stdin().blocking_read(1).is_ok(),
        "tcp": tcp().is_ok(),
        "udp": udp().is_ok(),
        "names": ip_name_lookup::resolve_addresses(&network, "localhost").is_ok(),
        "clock": wasip2::clocks::wall_clock::now().seconds > 0,
        "random": wasip2::random::random::get_random_bytes(8).len(),
    });
    Ok(Edits::new().json(&got)?.into())
}

wasm_router_sdk::export!(route);
