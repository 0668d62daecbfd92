// SPDX-License-Identifier: MIT
// contracts.json holds these, compiled by solc 0.8.39 with OpenZeppelin 5.7 and the optimizer at 200 runs.
pragma solidity ^0.8.26;

import {ERC20} from "@openzeppelin/contracts/token/ERC20/ERC20.sol";
import {ERC3009} from "@openzeppelin/contracts/token/ERC20/extensions/draft-ERC3009.sol";
import {EIP712} from "@openzeppelin/contracts/utils/cryptography/EIP712.sol";

/// Stands in for USDC. Anyone can mint it.
contract Token is ERC3009 {
    constructor() ERC20("USD Coin", "USDC") EIP712("USD Coin", "2") {}

    function mint(address to, uint256 amount) external { _mint(to, amount); }
    function decimals() public pure override returns (uint8) { return 6; }
    function version() external pure returns (string memory) { return "2"; }
}

contract Shop {
    event Message(address indexed to, address sender, string text);
    error OffchainLookup(address sender, string[] urls, bytes callData, bytes4 callback, bytes extraData);

    mapping(address => uint256) public deposits;

    function deposit(ERC20 token, uint256 amount) external {
        token.transferFrom(msg.sender, address(this), amount);
        deposits[msg.sender] += amount;
    }

    /// Pays `to` once, and tells it something `times` times.
    function post(ERC20 token, address to, uint256 amount, string calldata text, uint256 times) external {
        token.transferFrom(msg.sender, to, amount);
        for (uint256 i; i < times; i++) emit Message(to, msg.sender, text);
    }

    function lookUp(string[] calldata urls) external view returns (uint256) {
        revert OffchainLookup(address(this), urls, "", this.lookUp.selector, "");
    }
}

/// Stands in for the fee oracle of an OP Stack chain.
contract Oracle {
    function getL1FeeUpperBound(uint256) external pure returns (uint256) { return 1e13; }
    function getOperatorFee(uint256) external pure returns (uint256) { return 1e12; }
}

/// Stands at a token's address and runs that token's code, but takes an authorization only if its nonce ends in a count.
contract CountedNonces {
    fallback(bytes calldata data) external returns (bytes memory) {
        bytes4 cashing = bytes4(keccak256(
            "transferWithAuthorization(address,address,uint256,uint256,uint256,bytes32,uint8,bytes32,bytes32)"));
        if (bytes4(data) == cashing) require(uint64(uint256(bytes32(data[164:196]))) == 0, "Not the next nonce.");
        (bool worked, bytes memory result) = address(0xC0DE).delegatecall(data);
        require(worked);
        return result;
    }
}
