import { Bot, Flag, Globe, SquareFunction, UserRound, Zap } from "lucide-react";

export const boxIcons = {
  trigger: Zap,
  agent: Bot,
  remote: Globe,
  person: UserRound,
  step: SquareFunction,
  end: Flag,
};
